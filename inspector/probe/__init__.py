"""The Tokenization Inspector's probe: it measures what a training run trains, and writes a saved run.

Keep this file as `inspector_probe.py` beside your code. In a notebook:

    import inspector_probe
    with inspector_probe.measure("run.json"): trainer.train()

Around a script, in place of `python train.py ARGS`:

    python inspector_probe.py [--no-weights] [--steps N] [--rows N] [--save run.json] train.py ARGS

Then open `run.json` with `inspector show`, or on the inspector's page. It holds your rows and the tokenizer.
The probe stops the run before any weight changes, and holds back the code's changes to your files.

It needs Python 3.9 and nothing that the training code does not have. Set INSPECTOR_DEBUG=1 to see what it patches.
"""
