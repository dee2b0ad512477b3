"""The camera, light and sensors through which agents see CLEVR scenes."""
