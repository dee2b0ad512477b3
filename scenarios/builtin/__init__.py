"""The scenarios that `koinesim run NAME` knows: one script each, found by listing this folder."""
