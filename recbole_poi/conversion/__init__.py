"""Raw check-in files to RecBole's atomic files. Nothing here imports torch."""
