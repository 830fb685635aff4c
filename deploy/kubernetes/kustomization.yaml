# Needs two Secrets, callprep-tls and callprep-tokens: see docs/reference/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - config.yaml
  - deployment.yaml
  - scaling.yaml
  - service.yaml
images:
  - name: callprep
    newName: callprep # Where you pushed the image.
    newTag: "0.2.0"
