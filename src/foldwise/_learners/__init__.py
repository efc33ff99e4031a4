"""The `Learner` interface, which predicts the test rows of splits, with refitting and the preset models."""
