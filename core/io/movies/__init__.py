"""Reading and writing movies and animations, through PyAV."""
