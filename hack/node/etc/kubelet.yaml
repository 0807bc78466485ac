apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/node/containerd.sock
address: 10.200.0.1
authentication:
  x509: {clientCAFile: /run/node/etc/node.crt}
clusterDNS: [10.200.0.1]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
# An image that was collected could not be pulled again, and the disk is the machine's to watch.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
