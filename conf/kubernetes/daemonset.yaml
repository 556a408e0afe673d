# cpustall on every node. containers.md in the manual explains each setting, and how to make the image.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cpustall
spec:
  selector:
    matchLabels: {app: cpustall}
  template:
    metadata:
      labels: {app: cpustall}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: collectd
          image: cpustall
          # collectd.conf cannot name a variable, and values must carry the node's name.
          command:
            - sh
            - -c
            - |
              echo "Hostname \"$NODE\"" | cat - /usr/share/cpustall/kubernetes/collectd.conf >/tmp/collectd.conf
              exec collectd -f -C /tmp/collectd.conf
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9103}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              # Add SYS_ADMIN where kernel.perf_event_paranoid is over 2, as on Debian and Ubuntu.
              add: [PERFMON, BPF, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SETUID,
                    SETGID, KILL, IPC_LOCK]
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: pod-names, mountPath: /var/log/containers, readOnly: true}
            - {name: snapshots, mountPath: /var/lib/collectd}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup}
        - name: pod-names
          hostPath: {path: /var/log/containers}
        - name: snapshots
          hostPath: {path: /var/lib/cpustall, type: DirectoryOrCreate}
