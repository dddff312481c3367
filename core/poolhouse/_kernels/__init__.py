"""From a resolved layer to running code: recipes, schedules and the compiled driver."""
