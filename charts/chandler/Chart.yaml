apiVersion: v2
name: chandler
description: A service catalog for Kubernetes, over the Open Service Broker API
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
keywords: [service-catalog, open-service-broker]
