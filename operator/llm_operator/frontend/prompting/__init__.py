"""From a request to the prompt and the sampling options that an engine takes."""
