"""Parse text values as numbers, dates, times, quantities and labels."""
