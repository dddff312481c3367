"""Work on whole models: `audit` judges every pooling layer of a model file."""
