"""The jobs on tables: listing, checking, adding, using, removing and exporting them."""
