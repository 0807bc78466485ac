# A throwaway PostgreSQL server for docs/tutorial.md. Its passwords are public, and it loses its data when it restarts.
apiVersion: v1
kind: ConfigMap
metadata: {name: pg}
data:
  broker.sql: |
    CREATE ROLE broker LOGIN CREATEDB CREATEROLE PASSWORD 'tutorial';
    -- By default every login may connect to these two databases, and a tenant's should not.
    REVOKE CONNECT ON DATABASE postgres, template1 FROM PUBLIC;
    GRANT CONNECT ON DATABASE postgres TO broker;
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pg}
spec:
  selector:
    matchLabels: {app: pg}
  template:
    metadata:
      labels: {app: pg}
    spec:
      containers:
      - name: postgres
        image: postgres:18
        env:
        - {name: POSTGRES_PASSWORD, value: tutorial}
        resources:
          requests: {cpu: 200m, memory: 128Mi}
        # The server listens on TCP only after it has run broker.sql.
        readinessProbe:
          exec: {command: [pg_isready, --host=127.0.0.1, --username=postgres]}
          periodSeconds: 2
          timeoutSeconds: 10
        volumeMounts:
        - {name: setup, mountPath: /docker-entrypoint-initdb.d}
      volumes:
      - {name: setup, configMap: {name: pg}}
---
apiVersion: v1
kind: Service
metadata: {name: pg}
spec:
  selector: {app: pg}
  ports:
  - {port: 5432}
