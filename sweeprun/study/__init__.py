"""A study: a proposer says which body comes next, a rule who goes on, and a budget when to stop."""
