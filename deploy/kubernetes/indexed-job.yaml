# Checks four nodes, one pod each. It needs no operator.
#   openssl rand -hex 32 | tr -d '\n' | kubectl create secret generic weft-check --from-file=token=/dev/stdin
#   kubectl apply -f indexed-job.yaml
#   kubectl logs -f -l job-name=weft-check,batch.kubernetes.io/job-completion-index=0 --tail=-1
# For another number of nodes, change completions, parallelism and WEFT_SIZE alike.
apiVersion: v1
kind: Service
metadata:
  name: weft-check
spec:
  clusterIP: None # gives each pod a name
  publishNotReadyAddresses: true
  selector:
    job-name: weft-check
---
apiVersion: batch/v1
kind: Job
metadata:
  name: weft-check
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0 # one rank cannot start again alone
  activeDeadlineSeconds: 1800
  template:
    spec:
      subdomain: weft-check
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  job-name: weft-check
      containers:
        - name: weft
          image: weft:latest # built from deploy/Dockerfile, and pushed to your registry
          command: [weft, check, --gate] # to state what each NIC should carry, add: --expect, "380"
          env:
            - name: WEFT_COORDINATOR
              value: weft-check-0.weft-check:29400
            - name: WEFT_SIZE
              value: "4"
            - name: WEFT_TOKEN
              valueFrom:
                secretKeyRef: {name: weft-check, key: token}
            - name: WEFT_HOST_ID # so that findings name the node, and not the pod
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            capabilities:
              add: [IPC_LOCK] # RDMA pins memory
          resources:
            limits:
              nvidia.com/gpu: 8
              rdma/rdma_shared_device_a: 1 # as your RDMA device plugin names it
