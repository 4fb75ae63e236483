"""The objectives of continued pretraining."""
