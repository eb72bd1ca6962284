"""What model files show without TensorFlow, so that a plan can refuse what a trial would."""
