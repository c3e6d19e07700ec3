"""Add generated plants of a rare class to training tiles."""
