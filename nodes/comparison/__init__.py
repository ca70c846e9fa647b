"""The work of `acutance compare`: sample renders of each shot, their scores, and a forecast of the job."""
