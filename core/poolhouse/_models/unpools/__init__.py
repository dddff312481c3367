"""An unpool of a model, tied to the max whose indices it takes."""
