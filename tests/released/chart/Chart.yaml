apiVersion: v2
name: topod
description: The topology service of an ML cluster
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.24.0-0"
