"""The kinds of form that an export is declared with. They make views, and never look at values."""
