"""Write a run's prompt in a form that other software takes."""
