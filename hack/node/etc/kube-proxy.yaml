apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/node/etc/kubeconfig}
mode: iptables
clusterCIDR: 10.244.0.0/24
oomScoreAdj: 0
# Zero leaves the size of the connection table alone, which is the whole machine's.
conntrack: {maxPerCore: 0, min: 0}
