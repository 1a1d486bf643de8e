apiVersion: v2
name: sandboard
description: Sandboard's replicas, and a namespace for their sandboxes
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
