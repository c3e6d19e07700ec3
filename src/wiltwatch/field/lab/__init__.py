"""Read laboratory results and join them to trees."""
