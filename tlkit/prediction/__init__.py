"""A trained model at work: opening it, predicting and scoring. With an export, none of this imports PyTorch."""
