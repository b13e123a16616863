#!/bin/sh
# The guest's first process: a container runtime, a kubelet, Services and a switch. It has no DNS.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
set -x
mount -t cgroup2 none /sys/fs/cgroup
mount --make-rshared /
modprobe -a virtio_net overlay br_netfilter nf_conntrack veth
hostname guest
ip link set lo up
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2
echo 1 > /proc/sys/net/ipv4/ip_forward

ip netns add switch
ip link add fabric0 type veth peer swp1 netns switch
ip link set fabric0 up
ip -n switch link set swp1 up
printf 'configure system hostname pod7-leaf3\nconfigure lldp tx-interval 2\nconfigure lldp tx-hold 60\n' > /etc/lldpd.conf
ip netns exec switch lldpd -I swp1

containerd --config /etc/node/containerd.toml --log-level warn &
until ctr version > /dev/null 2>&1; do sleep 1; done
for archive in /etc/node/images/*.tar; do ctr --namespace k8s.io images import "$archive"; done
kube-proxy --kubeconfig /etc/node/kubeconfig --hostname-override localhost --cluster-cidr 10.88.0.0/24 &
kubelet --kubeconfig /etc/node/kubeconfig --hostname-override localhost --node-ip 10.0.2.15 \
    --config /etc/node/kubelet.json --topology-manager-scope pod &
wait
