"""One candidate's posterior, evidence and leave-one-subject-out scores."""
