resources:
- bases/web.example.com_bulletins.yaml
