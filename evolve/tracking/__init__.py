"""MLflow runs and the prompt registry. Nothing else imports mlflow."""
