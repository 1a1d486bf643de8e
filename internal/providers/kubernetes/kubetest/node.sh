# Runs a cluster from the settings in the working folder until standard input closes.
# Then it removes the folder and the cluster's control groups, which have its name.
dir=$PWD group=${PWD##*/}

# run starts one of the cluster's programs, none of which should end by itself.
run() {
	{ "$@" >"$1.log" 2>&1; touch died; } &
}

# hierarchies lists where control groups are mounted: once for version 2, and once
# for each controller of version 1.
hierarchies() {
	while read -r _ path kind _; do
		case $kind in cgroup | cgroup2) echo "$path" ;; esac
	done </proc/mounts
}

# The kubelet sets these for the whole machine unless they are as it likes. So it is
# shown files of our own, and protectKernelDefaults forbids it to write any.
pretend() {
	echo "$2" >/run/setting-"${1##*/}" && mount --bind /run/setting-"${1##*/}" /proc/sys/"$1"
}

isolate() {
	mount --make-rshared / &&
		mount -t tmpfs none /run && mount -t tmpfs none /var/lib && mount -t tmpfs none /var/log &&
		pretend kernel/panic 10 && pretend kernel/panic_on_oops 1 &&
		pretend kernel/keys/root_maxkeys 1000000 && pretend kernel/keys/root_maxbytes 25000000 &&
		pretend vm/overcommit_memory 1 && pretend vm/panic_on_oom 0 &&
		ip link set lo up && ip address add "$SERVICE_IP/32" dev lo &&
		ip link add pods address 02:00:00:00:00:01 type bridge && ip address add "$NODE_IP/22" dev pods && ip link set pods up
}

serve() {
	mkdir cni && mv pods.conflist cni/
	run containerd --config containerd.toml
	run etcd --data-dir /run/etcd
	run kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address "$NODE_IP" \
		--tls-cert-file server.crt --tls-private-key-file server.key --token-auth-file tokens.csv --authorization-mode RBAC \
		--service-account-issuer https://cluster.invalid --service-account-key-file signing.key --service-account-signing-key-file signing.key \
		--service-cluster-ip-range "${SERVICE_IP%.*}.0/24" --kubelet-preferred-address-types InternalIP \
		--enable-admission-plugins OwnerReferencesPermissionEnforcement --disable-admission-plugins TaintNodesByCondition
	until curl -fs --cacert server.crt https://127.0.0.1/readyz >/dev/null; do sleep 0.1; done
	run kubelet --config kubelet.yaml --kubeconfig inside.kubeconfig --root-dir "$dir/kubelet" --cert-dir /run/kubelet \
		--hostname-override "$NODE" --node-ip "$NODE_IP"
	run kube-scheduler --kubeconfig inside.kubeconfig --secure-port 0 --leader-elect=false
	# No node-lifecycle controller: on a busy machine it would evict the Pods.
	run kube-controller-manager --kubeconfig inside.kubeconfig --secure-port 0 --leader-elect=false --root-ca-file server.crt \
		--kube-api-qps 500 --kube-api-burst 500 --flex-volume-plugin-dir /run/flex \
		--controllers deployment,replicaset,garbagecollector,persistentvolume-binder,pvc-protection,pv-protection,resourcequota,root-ca-cert-publisher,serviceaccount
	touch ready
	wait
}

if [ "$1" = inside ]; then
	# This is process 1, whose end ends all the others, and with them the mounts.
	{ isolate && serve || touch died; } </dev/null &
	exec 3<&0
	read -r _ <&3 &
	wait $! # Unlike read, it reaps orphans.
	exit 0
fi

for top in $(hierarchies); do
	mkdir "$top/$group"
	for setting in cpuset.cpus cpuset.mems; do
		[ ! -f "$top/$setting" ] || cat "$top/$setting" >"$top/$group/$setting"
	done
done
# The test finds the cluster's network by the id of unshare.
sh -c 'echo $$ >pid && exec "$@"' sh unshare --mount --net --pid --uts --ipc --fork --kill-child --mount-proc sh "$0" inside || touch died
read -r _ # After a failure, the test reads the logs first.
status=0
for top in $(hierarchies); do
	find "$top/$group" -depth -type d -exec rmdir {} + || status=1
done
rm -rf "$dir" && exit $status
