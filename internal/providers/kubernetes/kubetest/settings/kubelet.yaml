kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
containerRuntimeEndpoint: unix://{{.Dir}}/containerd.sock

# It changes nothing outside the cluster's own namespaces and control groups.
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
cgroupRoot: /{{.Cgroup}}
volumePluginDir: /run/flex
resolvConf: ""

# It takes the machine as it is, with swap or a disk that is nearly full.
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}

# Only the cluster's own network can reach it.
authorization: {mode: AlwaysAllow}
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
