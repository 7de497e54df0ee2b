"""From a runtime's outputs to views and `Params`: one file for each form that exporters emit."""
