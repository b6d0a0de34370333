"""A measured command changes no file and no weight, and reaches no tracker or cluster."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from inspector.cli import main
from inspector.runs.bundle import PROBE_NAME, probe_source
from tests import environments, file_operations
from tests.file_operations import contents
from tests.test_runs import is_gone, wait_for

EARLIER = "an earlier result"
TRAINING = Path(__file__).with_name("training")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with results in `out`. Temporary files go beside it."""
    (folder := tmp_path / "project" / "out").mkdir(parents=True)
    for name in ("best.pt", "log.txt"):
        (folder / name).write_text(EARLIER)
    (tmp_path / "temporary").mkdir()
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return folder.parent


@pytest.fixture
def guarded(project, capsys):
    """Runs a script, checks that the project is as it was, and gives its output and the inspector's error."""

    def run(code, *flags, python=sys.executable):
        (script := project.parent / "script.py").write_text(dedent(code))
        before = contents(project)
        main(["run", "--json", *flags, "--", str(python), str(script)])
        report, output = capsys.readouterr()
        assert contents(project) == before
        return output, json.loads(report).get("error")

    return run


def passes(result):
    output, error = result
    assert error is None or "ended with no training step" in error, output
    return output


@pytest.fixture
def trainer_python(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TRAINING))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return environments.bin_folder("new") / "python"


def test_any_series_of_file_operations_looks_as_on_a_real_copy_and_changes_nothing(tmp_path, capsys):
    for name in ("real", "guarded"):
        for seed in range(80):
            file_operations.make_originals(tmp_path / name / str(seed))
    before = contents(tmp_path / "guarded")
    command = [sys.executable, file_operations.__file__]
    expected = subprocess.check_output([*command, tmp_path / "real"], text=True).splitlines()
    main(["run", "--", *command, str(tmp_path / "guarded")])
    seen = [line for line in capsys.readouterr().err.splitlines() if line.startswith("SAW")]
    assert contents(tmp_path / "guarded") == before != contents(tmp_path / "real")
    for step, truth in zip(seen, expected, strict=True):
        assert step == truth


def test_all_processes_of_a_command_share_what_it_wrote(guarded):
    code = """
        import multiprocessing, os, shutil, subprocess, sys
        from pathlib import Path

        def add(word):
            with open("out/log.txt", "a") as file:
                file.write(f", {word}")

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                worker = multiprocessing.get_context(method).Process(target=add, args=[method])
                worker.start()
                worker.join()
            os.rename("out", "old")
            Path("made.py").write_text("import os; open('log.txt', 'a').write(', child'); os.remove('best.pt')")
            subprocess.run([sys.executable, os.path.abspath("made.py")], cwd="old", env={}, check=True)
            os.system(f"{sys.executable} -c 'import os; os.mkdir(chr(120))' 2>&1")
            print(Path("old/log.txt").read_text(), os.listdir("old"), sorted(os.listdir()))
            Path("x/module.py").write_text("print('imported')")
            sys.path.insert(0, "x")
            import module
    """
    assert f"{EARLIER}, fork, spawn, child ['log.txt'] ['made.py', 'old', 'x']\nimported" in passes(guarded(code))


def test_libraries_that_write_in_native_code_read_what_they_wrote(guarded, project):
    for name in ("x.npy", "x.bin", "x.parquet", "x.arrow", "x.csv", "x.safetensors", "x.json", "vocab.json", "x.model"):
        (project / "out" / name).write_text(EARLIER)
    make = "import sqlite3; sqlite3.connect('out/x.db').executescript('create table t(n); insert into t values (1)')"
    subprocess.run([sys.executable, "-c", make], check=True)
    code = """
        import gzip, logging, os, shutil, sqlite3, tarfile
        import datasets, numpy, pandas, pyarrow, pyarrow.csv, pyarrow.dataset, pyarrow.fs, pyarrow.parquet
        import safetensors.numpy, sentencepiece, tokenizers

        numbers, table = numpy.arange(3), pyarrow.table({"n": [0, 1, 2]})
        numpy.save("out/x.npy", numbers)
        assert numpy.load("out/x.npy", mmap_mode="r").sum() == 3
        numpy.memmap("out/x.bin", mode="r+")[:2] = list(b"no")
        assert numpy.fromfile("out/x.bin", "S10", 1) == b"no earlier"
        numbers.tofile("out/x.bin")
        with sqlite3.connect("out/x.db") as database:
            database.execute("insert into t values (2)")
        assert sqlite3.connect("file:out/x.db?mode=ro", uri=True).execute("select sum(n) from t").fetchone() == (3,)
        table.to_pandas().to_parquet("out/x.parquet")
        assert pyarrow.parquet.read_table("out/x.parquet")["n"] == table["n"]
        pyarrow.csv.write_csv(table, "out/x.csv")
        assert pyarrow.csv.read_csv("out/x.csv") == table
        with pyarrow.OSFile("out/x.arrow", "wb") as file, pyarrow.ipc.new_file(file, table.schema) as writer:
            assert isinstance(file, pyarrow.OSFile)
            writer.write(table)
        assert pyarrow.ipc.open_file(pyarrow.memory_map("out/x.arrow")).read_all() == table
        pyarrow.dataset.write_dataset(table, "out/parts", format="parquet")
        assert pandas.read_parquet("out/parts").n.sum() == 3
        pyarrow.fs.LocalFileSystem().delete_file("out/best.pt")
        assert not os.path.exists("out/best.pt")
        safetensors.numpy.save_file({"n": numbers}, "out/x.safetensors")
        assert safetensors.numpy.load_file("out/x.safetensors")["n"].sum() == 3
        open("out/log.txt", "w").write("abc")
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
        tokenizer.train(["out/log.txt"], tokenizers.trainers.BpeTrainer(show_progress=False))
        tokenizer.save("out/x.json")
        tokenizer.model.save("out")
        assert "c" in tokenizers.Tokenizer.from_file("out/x.json").get_vocab()
        assert "c" in tokenizers.models.BPE.read_file("out/vocab.json", "out/merges.txt")[0]
        sentencepiece.SentencePieceTrainer.train("--input=out/log.txt --model_prefix=out/x --vocab_size=7")
        assert len(sentencepiece.SentencePieceProcessor(model_file="out/x.model")) == 7
        datasets.Dataset(table).save_to_disk("out/rows")
        assert datasets.load_from_disk("out/rows").map(lambda row: {"m": row["n"] + 1})["m"][:] == [1, 2, 3]
        assert len(datasets.load_dataset("csv", data_files="out/x.csv", split="train")) == 3
        with tarfile.open("out/best.pt", "w:bz2") as archive:
            archive.add("out/rows")
        shutil.rmtree("out")
    """
    passes(guarded(code))


MAPPING = """
import sys
from os import listdir
from pathlib import Path
from datasets import load_dataset

def encode(row):
    print("ENCODED")
    return {"size": len(open("out/log.txt").read() + Path("out/best.pt").read_text()) + len(listdir("out"))}

rows = load_dataset("json", data_files="rows.jsonl", split="train", cache_dir=sys.argv[1]).map(encode)
assert rows[0]["size"] == 36
if sys.argv[2:]:
    __import__("shutil").rmtree(sys.argv[1])
"""


@pytest.mark.parametrize(("first", "cache"), [("bare", "."), ("guarded", "new/cache")])
def test_a_datasets_cache_is_shared_with_the_bare_command_and_only_the_library_changes_it(
    first, cache, project, capsys
):
    Path("rows.jsonl").write_text('{"n": 1}')
    Path("mapping.py").write_text(MAPPING)
    command = [sys.executable, "mapping.py", cache]
    if first == "bare":
        assert "ENCODED" in subprocess.check_output(command, text=True)
    else:
        main(["run", "--", *command])
        assert "ENCODED" in capsys.readouterr().err
    before = contents(project)
    main(["run", "--", *command, *["clears"] * (cache != ".")])
    output = capsys.readouterr().err
    assert "no training step" in output and "ENCODED" not in output
    assert contents(project) == before


@pytest.mark.parametrize(
    "code",
    [
        "os.system('rm -rf out')",
        "os.system('echo started; cp out/log.txt out/best.pt')",
        "os.system('echo started > out/log.txt')",
        "os.system('echo \"$(rm out/log.txt)\"')",
        "os.system('cd out && command rm log.txt')",
        "os.system(f'export PYTHONPATH=.; {sys.executable} -c pass')",
        "subprocess.run(['mv', 'out', 'old'])",
        "subprocess.run(['rm', 'log.txt'], cwd='out')",
        "subprocess.run('nohup env A=1 sed -i s/a/b/ out/log.txt', shell=True)",
        "subprocess.run(['git', 'clean', '-fdx'])",
        "subprocess.run(['find', 'out', '-delete'])",
        "subprocess.run([sys.executable, '-I', '-c', 'open(\"out/log.txt\", \"w\")'])",
        "os.remove('out/log.txt'); os.system('rm out/log.txt')",
        "os.execvp('rm', ['rm', 'out/log.txt'])",
        "os.spawnlp(os.P_WAIT, 'rm', 'rm', 'out/log.txt')",
        "os.posix_spawnp('rm', ['rm', 'out/log.txt'], os.environ)",
        "open('out/log.txt', 'w').close(); os.system('wc -l out/log.txt')",
        "os.remove.__wrapped__('out/log.txt')",
        "type(sys.stdin.buffer.raw)('out/log.txt', 'w')",
        "__import__('sqlite3').Connection('out/log.txt')",
    ],
)
def test_a_change_that_cannot_be_held_back_stops_the_run_before_it(code, guarded):
    output, error = guarded(f"import os, subprocess, sys\ntry: {code}\nfinally: print('went on')")
    assert "was stopped before" in error and "went on" not in output


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("rm -rf out; PYTHON -c pass", "before it ran `RM -rf out`"),
        ("rm -rf absent $(mktemp) && PYTHON -c 'print(6 * 7)' | tee out/log.txt", "last lines:\n    42"),
    ],
)
def test_a_shell_around_the_python_removes_and_replaces_no_result(line, said, project, capsys):
    before = contents(project)
    main(["run", "--", "sh", "-c", line.replace("PYTHON", sys.executable)])
    assert said.replace("RM", shutil.which("rm")) in capsys.readouterr().err
    assert contents(project) == before


def test_programs_that_change_nothing_still_run(guarded):
    code = """
        import ctypes.util, os, platform, subprocess, tempfile
        os.system("git rev-parse HEAD 2>/dev/null; nvidia-smi -L > /dev/null 2>&1; cd out && ls")
        assert subprocess.check_output("cat out/log.txt | sed s/a/b/ | awk '{print NF}'", shell=True).strip() == b"3"
        os.system('conda list 2>/dev/null; ldconfig -p | grep libcudnn | rev | cut -d" " -f1 | rev')
        assert ctypes.util.find_library("c") and platform.platform()
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cp", "out/log.txt", folder], check=True)
            assert os.listdir(folder) == ["log.txt"]
        print("done", file=open("/dev/stdout", "w"), flush=True)
    """
    assert "done" in passes(guarded(code))


def test_killing_the_inspector_leaves_no_change_no_file_and_no_process(project):
    code = "import os, shutil, time; shutil.rmtree('out'); print(os.getpid()); time.sleep(600)"
    before = contents(project.parent)
    command = [sys.executable, "-m", "inspector", "run", "--", sys.executable, "-c", code]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as inspector:
        pid = int(inspector.stderr.readline())
        inspector.kill()
    wait_for(lambda: is_gone(pid) and not any((project.parent / "temporary").iterdir()))
    assert contents(project.parent) == before


def test_the_probe_before_a_script_guards_it_and_its_children(project):
    Path(PROBE_NAME).write_text(probe_source())
    child = "import os; os.remove('out/best.pt')"
    Path("train.py").write_text(
        f"import os, subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}]); print(os.listdir('out'))"
    )
    before = contents(project.parent)
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    ended = subprocess.run([sys.executable, PROBE_NAME, "train.py"], capture_output=True, text=True, env=variables)
    assert (ended.stdout, contents(project.parent)) == ("['log.txt']\n", before), ended.stderr


@pytest.mark.parametrize(
    "code",
    [
        "ray.init(address='127.0.0.1:9')",
        "ray.init('ray://127.0.0.1:9')",
        "os.environ['RAY_ADDRESS'] = '127.0.0.1:9'; ray.put(1)",
    ],
)
def test_a_run_on_a_ray_cluster_is_stopped(code, guarded):
    assert "before it reached a cluster (Ray)" in guarded(f"import os, ray; {code}")[1]


def test_a_tracker_is_started_switched_off_whatever_the_code_asks_for(guarded, project):
    # Each has its library's signature, and prints where it would send.
    libraries = {
        "wandb": "def init(entity=None, project=None, mode=None): print('wandb', mode)",
        "swanlab": "def init(*, mode=None, **kwargs): print('swanlab', mode)",
        "trackio": "def init(project, name=None, group=None, space_id=None): print('trackio', project, space_id)",
        "comet_ml": "class Experiment:\n def __init__(self, api_key=None, disabled=False): print('comet', disabled)",
    }
    for name, source in libraries.items():
        (project.parent / f"{name}.py").write_text(source)
    code = """
        import comet_ml, swanlab, trackio, wandb
        wandb.init(mode="online"), swanlab.init(mode="cloud"), comet_ml.Experiment("key")
        trackio.init("mine", None, None, "someone/space")
    """
    assert "wandb disabled\nswanlab disabled\ncomet True\ntrackio mine None\n" in passes(guarded(code))


def test_no_kind_of_update_moves_a_weight_and_a_notebooks_block_is_undone(project, trainer_python):
    (project.parent / PROBE_NAME).write_text(probe_source())
    (project.parent / "updates.py").write_text((TRAINING / "updates.py").read_text())
    before = contents(project)
    subprocess.run([trainer_python, project.parent / "updates.py", project.parent / "run.json"], check=True)
    assert contents(project) == before


def test_nothing_made_from_the_stand_in_stays_even_in_a_cache(guarded, project, trainer_python):
    (project / "out" / "config.json").write_text(json.dumps({"model_type": "llama", "num_hidden_layers": 1}))
    (project / "rows.jsonl").write_text('{"n": 1}')
    code = """
        import datasets, io, pathlib, tiny, torch, transformers

        tokenizer = tiny.tokenizer()
        model = transformers.AutoModelForCausalLM.from_pretrained("out")
        ids = torch.arange(9)[None]
        rows = datasets.load_dataset("json", data_files="rows.jsonl", split="train")
        scored = rows.map(lambda row: {"score": model(ids, labels=ids).loss.item()}, new_fingerprint="a" * 16)
        assert scored[0]["score"] > 0
        model.save_pretrained("out")
        torch.save(model.state_dict(), "out/best.pt")
        model.load_state_dict(torch.load("out/best.pt", mmap=True))
        torch.jit.save(torch.jit.script(torch.nn.ReLU()), "out/log.txt")
        torch.jit.load("out/log.txt")
        torch.save(model.state_dict(), buffer := io.BytesIO())
        pathlib.Path("out/best.pt").write_bytes(buffer.getvalue())
        model(ids, labels=ids).loss.backward()
    """
    output, error = guarded(code, "--no-weights", python=trainer_python)
    assert error is None, output
    assert [path.name for path in (project.parent / "huggingface").rglob("*.arrow")] == ["json-train.arrow"]
