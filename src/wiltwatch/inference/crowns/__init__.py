"""What a model of discoloured crowns adds to its boxes: stages, and the ground it cannot judge."""
