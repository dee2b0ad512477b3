"""The field's classic models, each written with nothing but what a user's learner has."""
