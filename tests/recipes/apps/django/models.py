from django.db import models


class Order(models.Model):
    customer = models.TextField()
    note = models.TextField()
    total = models.DecimalField(max_digits=20, decimal_places=2)
    paid = models.BooleanField()

    class Meta:
        app_label = "shop"
        db_table = "orders"
