"""The pages that list, show and steer dataflows."""
