"""The one reader of users' tables. Cells stay text until a column's use makes them names or numbers."""
