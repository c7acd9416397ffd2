"""The Gradio app: a module per tab."""
