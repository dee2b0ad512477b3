"""Games about one object, written with nothing but what a user's compiled learner has."""
