"""Moving a whole account: survey, plan, run and proof."""
