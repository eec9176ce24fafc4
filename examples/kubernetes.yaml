# Two pods of eight GPUs each, with one `hangar run` in each. The image has Hangar and train.py, and
# the claim `hangar-dumps` is ReadWriteMany.
#
#   kubectl apply -f examples/kubernetes.yaml
#   kubectl logs --selector job-name=train --tail=-1 --prefix
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 60 # time to turn the rings into dumps
      containers:
        - name: train
          image: your-training-image
          command: [hangar, run, --]
          args:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=8
            - --node-rank=$(NODE_RANK)
            - --master-addr=train-0.train
            - train.py
          env:
            - name: NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: HANGAR_DIR
              value: /dumps/train
            - name: HANGAR_KILL_AFTER
              value: 10m
            - name: HANGAR_ON_HANG # `kubectl describe pod` then shows the verdict
              value: head -c 4096 > /dev/termination-log
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - name: dumps
              mountPath: /dumps
            - name: shm # for the rings; the default of 64 MiB is too small for NCCL as well
              mountPath: /dev/shm
      volumes:
        - name: dumps
          persistentVolumeClaim:
            claimName: hangar-dumps
        - name: shm
          emptyDir:
            medium: Memory
