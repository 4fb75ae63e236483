"""The output layers of fine-tuned models, and the pooling and first weights of a classifier with few labels."""
