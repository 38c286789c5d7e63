"""Pure rules: a proposal, facts and limits go in, a verdict comes out."""
