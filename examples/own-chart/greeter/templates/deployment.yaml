apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: greeter
          image: docker.io/library/busybox:1.37.0
          command: [sh, -c, 'echo "$GREETING"; exec sleep 86400']
          env:
            - name: GREETING
              value: {{ .Values.greeting | quote }}
