"""Each tap watches one thing that the training code does, and changes nothing."""
