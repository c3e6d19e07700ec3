"""Write the maps, workbook and sheets that a crew takes to the field."""
