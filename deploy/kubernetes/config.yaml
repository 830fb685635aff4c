# An edit reaches running pods without a restart, once the kubelet has synced the volume.
apiVersion: v1
kind: ConfigMap
metadata:
  name: callprep-config
data:
  models.yaml: |
    providers:
      company:
        languageModels:
          fast: openai:gpt-6-luna
