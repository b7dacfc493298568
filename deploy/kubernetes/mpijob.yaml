# Checks four nodes with a rank for each GPU, through Kubeflow's MPI Operator. The operator keeps the ssh keys in a
# Secret of its own, and mpirun connects the ranks, so there is no token to set.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: weft-check
spec:
  mpiImplementation: OpenMPI
  slotsPerWorker: 8
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 0
    activeDeadlineSeconds: 1800
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: launcher
              image: weft:latest # built from deploy/Dockerfile, and pushed to your registry
              command: [mpirun]
              # To state what each NIC should carry, add: --expect, "380"
              args: [--allow-run-as-root, --bind-to, none, weft, check, --gate]
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: worker
              image: weft:latest
              command: [/usr/sbin/sshd, -De]
              readinessProbe:
                tcpSocket: {port: 22}
              securityContext:
                capabilities:
                  add: [IPC_LOCK] # RDMA pins memory
              resources:
                limits:
                  nvidia.com/gpu: 8
                  rdma/rdma_shared_device_a: 1 # as your RDMA device plugin names it
