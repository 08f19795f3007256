"""Search methods. A method only asks; the run answers."""
