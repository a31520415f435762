"""The Job that scores a new revision on the user's dataset."""
